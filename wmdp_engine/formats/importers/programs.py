"""Models in the PRISM language or JANI, which a model checker must build first."""

import re
import shlex
from pathlib import Path

from wmdp_engine.formats.sources import plain_name
from wmdp_engine.trusted.errors import ProblemError

PRISM_SUFFIXES = ".prism", ".nm", ".pm", ".sm"


def refuse_program(path: Path, text: str) -> None:
    """Say how to export such a file. Its content decides, or else its name."""
    name = plain_name(path)
    if '"jani-version"' in text:
        jani = True
    elif "endmodule" in text and re.search(r"\bmodule\s+\w", text):
        jani = False
    elif name.suffix.lower() in (".jani", *PRISM_SUFFIXES) and "@model" not in text:
        jani = name.suffix.lower() == ".jani"
    else:
        return
    stem = f"{name.with_suffix('')}{'-built' * (name.suffix in ('.drn', '.tra'))}"
    source, drn, tra = map(shlex.quote, (str(name), f"{stem}.drn", f"{stem}.tra"))
    ways = [
        f"storm --{'jani' if jani else 'prism'} {source} --buildfull --buildchoicelab "
        f"--exportbuild {drn}",
        f"wmdp import storm {drn} ...",
    ]
    constants = "--constants N=2 to Storm"
    if not jani:
        ways += [f"prism {source} -exportmodel {tra},lab,srew,trew", f"wmdp import prism {tra} ..."]
        constants += ", or -const N=2 to PRISM"
    exports = ", or ".join(
        f"`{a}` and then `{b}`" for a, b in zip(ways[::2], ways[1::2], strict=True)
    )
    raise ProblemError(
        f"{path} is a program in {'JANI' if jani else 'the PRISM language'}, and wmdp reads the "
        f"model that is built from it. Run {exports}. Give any open constants as {constants}"
    )
