"""A workflow that does as it is told. Temporal's sandbox imports this module anew, so it holds nothing else."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, steps: list) -> list:
        """A step has an activity's `name` and `args`, and maybe `local`, `attempts`, `seconds` and `id`."""
        return [await self.step(**step) for step in steps]

    async def step(self, name, args=(), local=False, attempts=0, seconds=60, id=None):
        options = {
            "start_to_close_timeout": timedelta(seconds=seconds),
            "retry_policy": RetryPolicy(timedelta(seconds=0.1), backoff_coefficient=1, maximum_attempts=attempts),
            "activity_id": id,
        }
        try:
            if local:
                return await workflow.execute_local_activity(name, args=args, **options)
            return await workflow.execute_activity(name, args=args, heartbeat_timeout=timedelta(seconds=4), **options)
        except (ActivityError, ApplicationError) as error:
            cause = error.cause if isinstance(error, ActivityError) else error
            effect = cause.details[0]["effect"] if getattr(cause, "details", None) else None
            return {"error": cause.type, "effect": effect, "message": cause.message}
