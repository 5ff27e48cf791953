"""The five stages. Each reads what the earlier ones put out, and touches files only in a child.

A model adds to the scores that the task's words gave, and never replaces them. So one that talks
nonsense leaves the ranking as it was.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import islice

from mxfleet.core.render.discovery import Output, Stage
from mxfleet.core.values.llm import Usage
from mxfleet.workspace.child import in_child
from mxfleet.workspace.discovery import excerpts, paths, patterns, questions
from mxfleet.workspace.discovery.cache import inventory_of
from mxfleet.workspace.discovery.search import Search
from mxfleet.workspace.ranking import Scores, best_first, rank
from mxfleet.workspace.references import with_related

CANDIDATES = 200
RESULTS = 20
PERCENT_DONE = dict(zip(Stage, (10, 35, 85, 95, 100), strict=True))

_MATCHED = 0.5  # What the model's patterns can add, where the task's words give at most 1.
_CHOSEN = 1.0  # What its first choice gains. Later ones gain less.
_AROUND_EXCERPT = 20  # Tokens, for its path and its fence.
_USUAL_ANSWER = "a line of an answer\n" * 10


async def list_files(search: Search) -> Output:
    inventory = await inventory_of(search.repo, search.limits, search.agent.language)
    estimate = await _estimate(search, inventory.files, inventory.usual_size)
    search.run = replace(search.run, stamp=inventory.stamp, estimate=estimate)
    return Output(inventory.files, notes={"roots": inventory.roots})


async def filter_files(search: Search) -> Output:
    listed, task, timeout = search.outputs[Stage.LIST], search.run.task, search.limits.timeout
    scores = await in_child(timeout, rank, search.repo, listed.files, task)
    if not (search.model and listed.files):
        return _best(scores)
    await search.record(replace(search.run, percent=20, files=tuple(islice(scores, RESULTS))))
    likeliest = list(dict.fromkeys([*scores, *listed.files]))
    request = questions.for_patterns(task, listed.notes["roots"], likeliest, search.window)
    written = questions.read_patterns(await search.ask(request))
    matched, useful = await in_child(timeout, patterns.matches, search.repo, likeliest, written)
    for path, score in matched.items():
        scores[path] = scores.get(path, 0) + _MATCHED * score
    discarded = [pattern for pattern in written if pattern not in useful]
    return _best(scores, patterns=useful, discarded=discarded)


async def judge_files(search: Search) -> Output:
    filtered, run, window = search.outputs[Stage.FILTER], search.run, search.window
    if not search.model:
        return _best(filtered.scored)
    # Where little has matched, a file may matter that shares no word with the task.
    listed = search.outputs[Stage.LIST].files
    files = list(dict.fromkeys([*filtered.files, *(listed if len(listed) <= CANDIDATES else ())]))
    room = questions.room_for_files(run.task, window)
    batches = await in_child(
        search.limits.timeout, excerpts.batches, search.repo, files, run.task, room, search.mask
    )
    # What an earlier try has paid for is not asked again.
    so_far = search.outputs.get(Stage.JUDGE) or _best(filtered.scored, shown=(), chosen=())
    start, end = PERCENT_DONE[Stage.FILTER], PERCENT_DONE[Stage.JUDGE]
    for number, batch in enumerate(batches, 1):
        shown, chosen = so_far.notes["shown"], so_far.notes["chosen"]
        if not (batch := {path: text for path, text in batch.items() if path not in shown}):
            continue
        answer = await search.ask(questions.for_files(run.task, batch.values(), window))
        choice, scores = questions.read_choice(answer, batch), so_far.scored
        if choice is None:  # More batches would buy more of the same.
            search.run = replace(search.run, unheeded=not chosen)
            return _best(scores, shown=[*shown, *batch], chosen=chosen)
        choice = [path for path in choice if path not in chosen]
        for place, path in enumerate(choice):
            scores[path] = scores.get(path, 0) + _CHOSEN / (1 + place / 4)
        so_far = _best(scores, shown=[*shown, *batch], chosen=[*chosen, *choice])
        percent = start + (end - start) * number // len(batches)
        await search.record(replace(search.run, percent=percent), {Stage.JUDGE: so_far})
    return so_far


async def relate_files(search: Search) -> Output:
    files, judged = search.outputs[Stage.LIST].files, search.outputs[Stage.JUDGE].scored
    scores = await in_child(
        search.limits.timeout, with_related, search.repo, files, judged, inward=True
    )
    related = [path for path in islice(scores, CANDIDATES) if scores[path] > judged.get(path, 0)]
    return _best(scores, related=related)


async def verify_files(search: Search) -> Output:
    files, related = search.outputs[Stage.LIST].files, search.outputs[Stage.RELATE].scored
    verdicts = await in_child(
        search.limits.timeout, paths.checked, search.repo, files, list(related), RESULTS
    )
    scores: Scores = {}
    for path, meant in verdicts.items():
        if meant:
            scores.setdefault(meant, related[path])
    corrected = [
        f"{path} -> {meant}" for path, meant in verdicts.items() if meant not in ("", path)
    ]
    dropped = [path for path, meant in verdicts.items() if not meant]
    return _best(scores, corrected=corrected, dropped=dropped)


WORK: dict[Stage, Callable[[Search], Awaitable[Output]]] = {
    Stage.LIST: list_files,
    Stage.FILTER: filter_files,
    Stage.JUDGE: judge_files,
    Stage.RELATE: relate_files,
    Stage.VERIFY: verify_files,
}


def _best(scores: Scores, **notes: Sequence[str]) -> Output:
    best = dict(islice(best_first(scores).items(), CANDIDATES))
    return Output(tuple(best), tuple(best.values()), {k: tuple(v) for k, v in notes.items()})


async def _estimate(search: Search, files: Sequence[str], usual_size: int) -> Usage:
    """The price of requests as large as the real ones will be if every batch is needed."""
    if not (search.model and files):
        return Usage()
    task, window = search.run.task, search.window
    room = questions.room_for_files(task, window)
    each = min(usual_size // 3, excerpts.excerpt_size(room)) + _AROUND_EXCERPT
    count, in_batch = min(len(files), CANDIDATES), min(room // each or 1, excerpts.BATCH_FILES)
    sizes = [min(in_batch, count - done) for done in range(0, count, in_batch)][: excerpts.BATCHES]
    requests = [questions.for_patterns(task, (), files, window)]
    requests += [questions.for_files(task, ["tok" * each] * size, window) for size in sizes]
    return sum([await search.model.estimate(one, _USUAL_ANSWER) for one in requests], Usage())
