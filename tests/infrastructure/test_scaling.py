"""An autoscaler stops a worker as Kubernetes does: with SIGTERM, and with SIGKILL after the grace period."""

from tests.deployment.manifests import render


def test_keda_gives_a_busy_worker_more_time_than_any_job_takes():
    assert render("overlays/keda").pods["worker"]["spec"]["terminationGracePeriodSeconds"] >= 30 * 24 * 3600


def test_a_stopped_worker_keeps_its_job_to_the_end_and_takes_no_other(new_stack, proxy, name):
    stack = new_stack(proxy.url)
    trap = proxy.trap("runs/create")
    busy = stack.start_worker()
    job = stack.submit(name)
    trap.wait()
    busy.process.terminate()
    for _ in range(3):
        stack.wait_for_renewal(job.id)
    waiting = stack.submit(name)
    assert list(stack.store.jobs.unheld()) == [waiting.id]
    trap.release()

    assert busy.process.wait() == 0
    job, waiting = (stack.store.jobs.get(one.id) for one in (job, waiting))
    assert (job.status, job.attempts, waiting.status, waiting.attempts) == ("succeeded", 1, "queued", 0)
