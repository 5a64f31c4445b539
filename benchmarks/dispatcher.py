"""Time one round of `Dispatcher.assign`, from the input tables to the output table.

python -m benchmarks.dispatcher
"""

from benchmarks.dispatcher_rounds import POLICIES, ROUND_SIZES, time_policy_ms
from benchmarks.markdown_table import print_header, print_row
from benchmarks.timing import describe_machine


def main() -> None:
    print(describe_machine())
    print_header("Policy", *(size.label for size in ROUND_SIZES))
    for policy in POLICIES:
        times_ms = time_policy_ms(policy, ROUND_SIZES)
        print_row(f"`{policy}`", *(f"{time_ms:.0f} ms" for time_ms in times_ms))


if __name__ == "__main__":
    main()
