"""An export in the terminal."""

from trimtab.exports.agreement import Agreement
from trimtab.exports.manual import Port


def lines(
    file: str, size: int, inputs: list[Port], outputs: list[Port], check: Agreement
) -> list[tuple[str, str]]:
    amount = f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
    shown = [("saved", f"{file} ({amount})")]
    for side, ports in (("input", inputs), ("output", outputs)):
        for port in ports:
            shape = ", ".join(map(str, port.shape))
            shown.append((side, f"{port.name}: {port.dtype} [{shape}], {port.about}"))
            shown += [
                ("", f"  {start}:{end}  {part}") for part, (start, end) in port.columns.items()
            ]
    how = "the same actions as the policy"
    if check.largest_difference:
        how = f"within {check.largest_difference:.1e} of the action's range"
    ties = f", apart from {check.near_ties} near-ties" * bool(check.near_ties)
    kind = "real" if check.real else "random"
    return [*shown, ("checked", f"{how} on {check.observations:,} {kind} observations{ties}")]
