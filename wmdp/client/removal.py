"""Finding and removing data. Every call needs the scope `admin`."""

from collections.abc import Iterator

from wmdp.client.connection import Connection, as_json, path_of
from wmdp.schemas import Dataset, DatasetPage, Removal


class RemovalCalls(Connection):
    def datasets(self) -> Iterator[Dataset]:
        """Newest first."""
        for page in self._pages(DatasetPage, "/v1/datasets", {}):
            yield from page.items

    def delete_dataset(self, id: str) -> None:
        """It is refused while a certificate or a job that has not ended uses it."""
        self._request("DELETE", path_of("datasets", id), repeatable=False)

    def erase(self, id: str, reason: str) -> Removal:
        """Remove a certificate's data, policy and proof for good. `kept` says what stays."""
        return self._erase("certificates", id, reason)

    def erase_job(self, id: str, reason: str) -> Removal:
        """The same for any job that has ended, such as one that failed."""
        return self._erase("jobs", id, reason)

    def _erase(self, resource: str, id: str, reason: str) -> Removal:
        path = path_of(resource, id, "erase")
        return self._read(Removal, "POST", path, **as_json({"reason": reason}))
