"""What a connection sees when it comes back from the pool."""

import sqlalchemy as sa

notes = sa.Table("notes", sa.MetaData(), sa.Column("text", sa.String))


def test_a_read_that_was_left_half_done_holds_no_later_one_in_the_past(site):
    with site.database() as database:
        with database.write() as connection:
            notes.create(connection)
            connection.execute(notes.insert(), [{"text": "old"}] * 3)
        with database.read() as reader:
            # An exception's traceback keeps such a result alive in the same way.
            unfinished = reader.scalars(notes.select())
            assert next(unfinished) == "old"
            with database.write() as writer:
                writer.execute(notes.update().values(text="new"))
        with database.read() as one, database.read() as other:
            assert {*one.scalars(notes.select()), *other.scalars(notes.select())} == {"new"}


def test_a_connection_that_broke_amid_a_read_is_replaced(site):
    with site.database() as database:
        with database.read() as connection:
            unfinished = connection.scalars(sa.text("SELECT 1 UNION ALL SELECT 2"))
            assert next(unfinished) == 1
            connection.invalidate()
        with database.read() as connection:
            assert connection.scalar(sa.select(3)) == 3
