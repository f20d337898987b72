"""Times one layer of a matrix-memory cell, forward and backward, on our scans and in PyTorch.

The peers also need: pip install --no-deps fla-core mlstm_kernels mambapy einops
Every form computes the whole cell from the same weights, and must reach the same gradient.
"""

import json
import math
from functools import partial

from benchmarks import harness
from benchmarks.results import markdown
from benchmarks.shapes import Shape

# The forms that the cells' packages can run on a CPU, with the chunk sizes to try.
FORMS = {
    "deltanet": ["chunks of 16", "chunks of 32", "chunks of 64"],
    "gated-deltanet": ["chunks of 16", "chunks of 32", "chunks of 64"],
    "mlstm": ["chunks of 64", "chunks of 128", "own gradient, chunks of 64", "own gradient, chunks of 128"],
    "gla": ["recurrent"],
    "mamba": ["associative scan"],
}


def main() -> None:
    parser = harness.parser(__doc__, rounds=None)
    parser.add_argument("--cells", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--hidden", type=int, default=128, help="in heads of 64; also the input's width")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=1024)
    flags = parser.parse_args()

    table, everything = {}, {}
    for cell in flags.cells:
        shape = Shape(cell, 0, flags.hidden, cell, flags.hidden, flags.batch, flags.length)
        with harness.started(["matrix-cell", "matrix-cell-pytorch"], shape, flags) as (ours, theirs):
            theirs.call("load", [(ours.call("arrays", [()])["result"],)])
            tasks = {scan: partial(ours.call, "step", [(scan,)]) for scan in ("parallel", "plain")}
            tasks |= {form: partial(theirs.call, "step", [(form,)]) for form in FORMS[cell]}
            records = everything[cell] = harness.interleave(tasks, flags.rounds)
        for form, record in records.items():
            if not math.isclose(record["result"], records["plain"]["result"], rel_tol=1e-2):
                raise SystemExit(f"{cell} has another gradient as {form!r}, so its time means nothing.")
        chunked, plain = records["parallel"]["seconds"], records["plain"]["seconds"]
        peer = min(records[form]["seconds"] for form in FORMS[cell])
        table[cell] = {
            "chunked, ms": 1e3 * chunked,
            "plain, ms": 1e3 * plain,
            "PyTorch's best, ms": 1e3 * peer,
        }
        table[cell] |= {"plain / chunked": plain / chunked, "PyTorch / chunked": peer / chunked}
    print(markdown("A layer's forward and backward pass", table))
    if flags.json:
        flags.json.write_text(json.dumps(everything, indent=1))


if __name__ == "__main__":
    main()
