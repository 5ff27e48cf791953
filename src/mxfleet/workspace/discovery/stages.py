"""The five stages. Each reads earlier outputs, and reads files only in a child process.

A model only adds to the scores from the task's words and never replaces them, so a useless answer
leaves the ranking unchanged.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from mxfleet.child import in_child
from mxfleet.core.render.discovery import Output, Stage
from mxfleet.core.values.llm import Usage
from mxfleet.workspace.discovery import excerpts, paths, patterns, questions
from mxfleet.workspace.discovery.cache import inventory_of
from mxfleet.workspace.discovery.search import Search
from mxfleet.workspace.ranking import Scores, best_first, rank
from mxfleet.workspace.references import with_related

CANDIDATES = 200
RESULTS = 20
PERCENT_DONE = dict(zip(Stage, (10, 35, 85, 95, 100), strict=True))

_MATCHED = 0.5  # The most that the model's patterns add. The task's words give at most 1.
_CHOSEN = 1.0  # The score added to the model's first choice. Later choices get less.
_AROUND_EXCERPT = 20  # Tokens, for its path and its fence.
_USUAL_ANSWER = "a line of an answer\n" * 10


async def list_files(search: Search) -> Output:
    """Stage 1: list the repo's files, and estimate the cost of the run."""
    inventory = await inventory_of(search.repo, search.limits, search.agent.language)
    estimate = await _estimate(search, inventory.files, inventory.average_size)
    search.run = replace(search.run, stamp=inventory.stamp, estimate=estimate)
    return Output(inventory.files, notes={"roots": inventory.roots})


async def filter_files(search: Search) -> Output:
    """Stage 2: rank the files by the task's words and by the model's regexes."""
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
    """Stage 3: show the model excerpts of the candidates, and boost the files it chooses."""
    filtered, run, window = search.outputs[Stage.FILTER], search.run, search.window
    if not search.model:
        return _best(filtered.scored)
    # In a small repo, also show the files that share no word with the task.
    listed = search.outputs[Stage.LIST].files
    files = list(dict.fromkeys([*filtered.files, *(listed if len(listed) <= CANDIDATES else ())]))
    space = questions.tokens_for_files(run.task, window)
    repo, timeout = search.repo, search.limits.timeout
    batches = await in_child(timeout, excerpts.batches, repo, files, run.task, space, search.mask)
    # Files that an earlier attempt has already paid for are not shown again.
    so_far = search.outputs.get(Stage.JUDGE) or _best(filtered.scored, shown=(), chosen=())
    start, end = PERCENT_DONE[Stage.FILTER], PERCENT_DONE[Stage.JUDGE]
    for number, batch in enumerate(batches, 1):
        shown, chosen = so_far.notes["shown"], so_far.notes["chosen"]
        if not (batch := {path: text for path, text in batch.items() if path not in shown}):
            continue
        answer = await search.ask(questions.for_files(run.task, batch.values(), window))
        choice, scores = questions.read_choice(answer, batch), so_far.scored
        if choice is None:  # Further batches would cost money and also be unusable.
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
    """Stage 4: add the files that are related to the best ones."""
    files, judged = search.outputs[Stage.LIST].files, search.outputs[Stage.JUDGE].scored
    timeout = search.limits.timeout
    scores = await in_child(timeout, with_related, search.repo, files, judged, inward=True)
    related = [path for path in islice(scores, CANDIDATES) if scores[path] > judged.get(path, 0)]
    return _best(scores, related=related)


async def verify_files(search: Search) -> Output:
    """Stage 5: correct or drop the paths that do not exist."""
    files, related = search.outputs[Stage.LIST].files, search.outputs[Stage.RELATE].scored
    timeout = search.limits.timeout
    fixes = await in_child(timeout, paths.checked, search.repo, files, list(related), RESULTS)
    scores: Scores = {}
    for path, fixed in fixes.items():
        if fixed:
            scores.setdefault(fixed, related[path])
    corrected = [f"{path} -> {fixed}" for path, fixed in fixes.items() if fixed not in ("", path)]
    dropped = [path for path, fixed in fixes.items() if not fixed]
    return _best(scores, corrected=corrected, dropped=dropped)


_STEPS = list_files, filter_files, judge_files, relate_files, verify_files
WORK = dict(zip(Stage, _STEPS, strict=True))


def _best(scores: Scores, **notes: Sequence[str]) -> Output:
    best = dict(islice(best_first(scores).items(), CANDIDATES))
    return Output(tuple(best), tuple(best.values()), {k: tuple(v) for k, v in notes.items()})


async def _estimate(search: Search, files: Sequence[str], average_size: int) -> Usage:
    """Estimate the run's usage, assuming that every batch is needed."""
    if not (search.model and files):
        return Usage()
    task, window = search.run.task, search.window
    space = questions.tokens_for_files(task, window)
    each = min(average_size // 3, excerpts.excerpt_size(space)) + _AROUND_EXCERPT
    count, in_batch = min(len(files), CANDIDATES), min(space // each or 1, excerpts.BATCH_FILES)
    sizes = [min(in_batch, count - done) for done in range(0, count, in_batch)][: excerpts.BATCHES]
    requests = [questions.for_patterns(task, (), files, window)]
    requests += [questions.for_files(task, ["tok" * each] * size, window) for size in sizes]
    return sum([await search.model.estimate(one, _USUAL_ANSWER) for one in requests], Usage())
