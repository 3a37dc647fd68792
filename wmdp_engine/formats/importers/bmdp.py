"""bmdp-tool's text: three counts, the goal states, and `state action successor lower upper`."""

from wmdp_engine.formats.importers.checkers import LabelledModel
from wmdp_engine.formats.importers.lines import Lines, index, number, state_of
from wmdp_engine.trusted.errors import ProblemError

HEADER = (
    "bmdp-tool's text begins with the numbers of states, actions and terminal states, and then "
    "lists the terminal states"
)


def read_bmdp(lines: Lines) -> LabelledModel:
    """The terminal states get the label `reach`."""
    model, header = LabelledModel(), list[str]()
    choices: dict[tuple[int, int], int] = {}
    with lines.located("bmdp-tool's text"):
        content = (line.split() for line in lines)
        for words in content:
            header += words
            if not all(map(str.isdecimal, words)):
                raise ProblemError(f"{HEADER}; check their number")
            if len(header) >= 3 and len(header) - 3 >= index(header[2]):
                break
        if len(header) < 3 or len(header) - 3 != index(header[2]):
            raise ProblemError(f"{HEADER}; check their number")
        model.size, actions = index(header[0]), index(header[1])
        goals = model.labels["reach"] = [state_of(word, model.size) for word in header[3:]]
        for words in content:
            if len(words) != 5:
                raise ProblemError(
                    "a line needs a state, an action, a successor, and a lower and an upper "
                    "probability; check it, and the number of terminal states"
                )
            state, action = state_of(words[0], model.size), index(words[1])
            if action >= actions:
                raise ProblemError(f"the {actions} actions count from 0, so none is {action}")
            choice = choices.setdefault((state, action), len(choices))
            to = state_of(words[2], model.size)
            model.transitions.append((choice, to, number(words[3]), number(words[4])))
    model.choices = [(state, str(action)) for state, action in choices]
    # The file does not count its transitions, so this is the only sign that it was cut short.
    known = {state for state, _ in choices}.union(goals)
    if len(known) < model.size:
        idle = next(state for state in range(model.size) if state not in known)
        raise ProblemError(
            f"{lines.path} declares {model.size:,} states, but state {idle} has no transitions; "
            f"export it again or, for a sink, add the line `{idle} 0 {idle} 1 1`"
        )
    return model
