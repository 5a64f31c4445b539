"""Markdown tables, printed a row at a time so that a long benchmark shows its progress."""


def print_header(*column_names: str) -> None:
    print()
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*values: object) -> None:
    print(f"| {' | '.join(map(str, values))} |", flush=True)
