# Summaries are keyed jobs like any other. These rules copy them to names that do not change.
import os


def shown(name, rule):
    """A published file, which `snakemake --report` includes once it is there."""
    current = any(job.rule == rule for job in graph.published)
    return report(f"{RESULTS}/{name}", category=rule) if current else f"{RESULTS}/{name}"


localrules:
    publish,
    publish_report,
    publish_model,
    publish_study,
    other_file,


rule publish:
    """The scores and the small summaries, with tables/ and plots/."""
    input:
        graph.stored("tables"),
    output:
        f"{RESULTS}/metrics.parquet",
        f"{RESULTS}/metrics.json",
        f"{RESULTS}/provenance.json",
        shown("headline.csv", "tables"),
        shown("ranks.csv", "tables"),
        shown("summary.md", "tables"),
    run:
        session.publish("tables", wildcards)


rule publish_report:
    """The page, with figures/."""
    input:
        graph.stored("report"),
    output:
        shown("report.html", "report"),
    run:
        session.publish("report", wildcards)


rule publish_model:
    """The recommended model, and why it was chosen."""
    input:
        graph.stored("recommend"),
    output:
        f"{RESULTS}/model",
        shown("recommendation.json", "recommend"),
    run:
        session.publish("recommend", wildcards)


rule publish_study:
    """A study's folder."""
    input:
        graph.stored("study"),
    output:
        f"{RESULTS}/studies/{{study}}/study.json",
    run:
        session.publish("study", wildcards)


rule other_file:
    """A file that one of the rules above writes beside those that it names, such as a table or a figure."""
    input:
        graph.maker,
    output:
        update("{file}"),
    wildcard_constraints:
        file=graph.other_files(),
    run:
        if not os.path.exists(output[0]):
            raise RobustSurvError(f"no job of these parameters writes {output[0]}.")


ruleorder: download > split > train > sweep > describe > tables > recommend > report > study > publish_study > other_file
