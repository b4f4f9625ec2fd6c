"""Export: the final planner, with all that it takes to prompt it as in training."""

from plangrad import processes
from plangrad.files import write_json
from plangrad.manifest import FORMAT_VERSION
from plangrad.pipelines.cli import launch
from plangrad.pipelines.context import Context, Facts
from plangrad.pipelines.plan import Job
from plangrad.rollout.memory import Memory
from plangrad.train.export import export

PROBES = ("What is 15% of 250?", "Which city is the capital of Peru?")


def execute(context: Context, job: Job) -> Facts:
    config, prompt = context.config, context.environment.prompt
    context.free_planner()

    def write() -> Facts:
        probes = [prompt.messages(Memory(query)) for query in PROBES]
        facts = export(config, job.policy, probes, job.folder)
        description = {
            "format_version": FORMAT_VERSION,
            "base_model": config.model.name,
            "system_prompt": prompt.system,
            "stop_ids": facts["stop_ids"],
            **config.model_dump(mode="json", include={"agent", "tools"}),
        }
        write_json(job.folder / "agent.json", description)
        return facts

    return processes.on_main(write)


if __name__ == "__main__":
    launch("export")
