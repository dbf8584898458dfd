"""`seedrace rollouts`: summarise, verify or watch the episodes that a GRPO run stored."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from seedrace.errors import InputError
from seedrace.trainers.interface import Clip
from seedrace.trainers.subcommands import Printout

MISMATCHES_SHOWN = 10


def rollouts(
    path: Annotated[Path, typer.Argument(help="A record file, a rollouts folder or a sweep folder.")],
    verify: Annotated[bool, typer.Option("--verify", help="Re-simulate and confirm every episode.")] = False,
    video: Annotated[Path | None, typer.Option(help="Write one episode as an .mp4 or .gif.")] = None,
    episode: Annotated[int | None, typer.Option(help="Which one, counted from 0. Default: 0.")] = None,
    env: Annotated[str | None, typer.Option(help="Your module:factory, to allow importing it.")] = None,
) -> Printout:
    """Summarise stored GRPO rollouts, confirm them by re-simulation, or film one."""
    from seedrace.trainers.grpo.rollouts import find_files
    from seedrace.trainers.grpo.summary import summarise

    if episode is not None and video is None:
        raise InputError("--episode chooses what to film. Add --video FILE.mp4.")
    files = find_files(path)
    result = summarise(files)
    if verify:
        from seedrace.trainers.grpo import resimulate

        mismatches, without_digest = resimulate.verify(files, env)
        result |= {
            "verified": result["episodes"] - len(mismatches),
            "mismatches": list(map(asdict, mismatches)),
            "without_digest": without_digest,
        }
    if video:
        from seedrace.envs.video import write_video

        clip = clip_of_file(path, episode or 0, env)
        write_video(clip.frames, clip.fps, video)
        result["video"] = str(video)
    failure = None
    if result.get("mismatches"):
        failure = (
            f"{len(result['mismatches'])} of {result['episodes']} episodes did not replay as recorded. "
            "The files were changed, or the environment, its version or its determinism differs."
        )
    return Printout(result, _as_text(result), failure)


COMMANDS = [rollouts]


def clip_of_file(path: Path, episode: int, env: str | None = None) -> Clip:
    from seedrace.trainers.grpo.resimulate import clip_of_rollout

    return clip_of_rollout(path, episode, env)


def _as_text(result: dict[str, Any]) -> str:
    episodes, iterations = result["episodes"], result["iterations"]
    if not episodes:
        return "No episodes."

    def shares(counts: dict[str, int]) -> str:
        return ", ".join(f"{name}: {count} ({count / episodes:.0%})" for name, count in counts.items())

    # A file of failures alone cannot show which groups also had a success.
    mixed = f", {result['mixed_groups']} with both outcomes" if 0 < result["successes"] < episodes else ""
    rows = [
        ("Episodes", f"{episodes}, of which {result['successes']} succeeded"),
        ("Iterations", f"{iterations[0]}" + (f" to {iterations[-1]}" if len(iterations) > 1 else "")),
        ("Groups", f"{result['groups']}{mixed}"),
        ("Branches", f"{result['branch_groups']} groups ({result['branch_share']:.0%})"),
        ("End reasons", shares(result["end_reasons"])),
        ("Progress", shares(result["progress"])),
        ("Reward", "mean {mean:.4g}, from {min:.4g} to {max:.4g}".format(**result["reward"])),
        ("Steps", "mean {mean:.1f}, from {min} to {max}".format(**result["steps"])),
    ]
    if "verified" in result:
        rows.append(("Verified", f"{result['verified']} of {episodes} replay exactly"))
        if count := result["without_digest"]:
            older = f"{count} are from older files, with no digest of the final state"
            rows.append(("Warning", f"{older}: only their outcomes were compared"))
        for mismatch in result["mismatches"][:MISMATCHES_SHOWN]:
            rows.append(("Mismatch", "{file}, episode {episode}: {problem}".format(**mismatch)))
    if "video" in result:
        rows.append(("Video", result["video"]))
    return "\n".join(f"{label:<13}{text}" for label, text in rows)
