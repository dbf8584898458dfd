"""The command that repairs a damaged sweep folder."""

from dataclasses import asdict

from seedrace.cli.output import Folder, Json, output


def repair(folder: Folder, as_json: Json = False) -> None:
    """Take a damaged sweep folder back to where it is sound. Nothing is deleted."""
    from seedrace.storage.store import Store
    from seedrace.sweeps.repair import repair

    with output(as_json) as out:
        store = Store(folder)
        done = repair(store)
        lines = [f"{store.address(problem)}." for problem in done.problems]
        if done.set_aside:
            lines += [
                f"The record now ends before that. What came later is kept in {done.set_aside}.",
                "To train that part again, repeat the `seedrace run`, and any `seedrace extend` after it.",
            ]
        else:
            lines.append(
                "Restored, with nothing lost." if done.problems else f"The record in {store} is whole."
            )
        out.print(asdict(done), lines)
