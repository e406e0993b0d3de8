"""Questions in the simulation: asked amid faults, and then held to Git once those have stopped."""

import uuid

from tests.system.simulation.actions import action, pick_repository
from tests.system.simulation.world import Worker
from worker.query.reading import reading
from worker.questions import affected, ask, bisect, commit, contains, log, suspects


def fetch_for(world, question, *, in_a_shell=False):
    """A shell has no credentials, so it asks only the public host."""
    mark = uuid.UUID(int=world.chance.getrandbits(128)) if in_a_shell else None
    with world.database.transaction() as tx:
        ask.queue(tx, question, mark)
    if mark:
        world.workers.append(Worker(world, mark))


def _refs(pusher):
    return pusher.repo.git("for-each-ref", "--format=%(refname)", "refs/heads").split()


@action(2)
def ask_a_question(run):
    world, chance = run.world, run.world.chance
    url, pusher = pick_repository(world)
    old, new = (chance.choice([*_refs(pusher), "HEAD", "mistyped"]) for _ in range(2))
    old, new = old.removeprefix("refs/heads/"), new + chance.choice(["", "", "~1"])
    question = chance.choice(
        [
            commit.Question(url, new),
            log.Question(url, old, new),
            log.Question(url, old, new, ("d0",), net=True),
            contains.Question(url, new),
            suspects.Question(url, old, new, "files/0/1.txt:1: error: no_such_name"),
            bisect.Question(url, old, new),
            affected.Question(url, new),
        ]
    )
    is_public = url.startswith(f"{world.public.url}/")
    fetch_for(world, question, in_a_shell=is_public and chance.random() < 0.3)


def check_against_git(run):
    """After a push that no crawl has seen."""
    world = run.world
    for url, pusher in world.pushers.items():
        pusher.act()
        old, new = (world.chance.choice(_refs(pusher)) for _ in range(2))
        question = log.Question(url, old, new)
        fetch_for(world, question)
        run.drain()
        with reading(world.database) as tx:
            found = {entry.sha for entry in question.answer(tx).entries}
        history = [set(pusher.repo.git("rev-list", end).split()) for end in (old, new)]
        assert found == history[1] - history[0], (url, old, new)
        _check_the_files(run, url, pusher.repo, new)


def _check_the_files(run, url, repo, ref):
    """A branch's own tip is there, and a merge's changes are Git's."""
    questions = contains.Question(url, ref, (ref,)), commit.Question(url, ref)
    for question in questions:
        fetch_for(run.world, question)
    run.drain()
    with reading(run.world.database) as tx:
        found, shown = (question.answer(tx) for question in questions)
    ((own,),) = (change.refs for change in found.changes)
    assert (own.status, own.checked) == ("has", True), (url, ref, own)
    if len(shown.parents) > 1:
        changed = repo.git("diff", "--name-only", "--no-renames", f"{ref}^", ref).split()
        paths = {file.path for file in shown.files}
        paths |= {file.old_path for file in shown.files if file.change == "rename"}
        assert shown.changes_known and paths == set(changed), (url, ref)
