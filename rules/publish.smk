# Summaries are keyed jobs like any other. These rules copy them to names that do not change.
import os


def published(rule):
    """A summary's files. `snakemake --report` includes those for people once they are there."""
    summary = summary_of(rule, PAGES.get(rule))
    data, shown = ([f"{RESULTS}/{name}" for name in names] for names in (summary.data, summary.shown))
    current = any(job.rule == rule for job in graph.published)
    return data + [report(file, category=rule) if current else file for file in shown]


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
        published("tables"),
    run:
        session.publish("tables", wildcards)


rule publish_report:
    """The benchmark's page, with figures/."""
    input:
        graph.stored("report"),
    output:
        published("report"),
    run:
        session.publish("report", wildcards)


rule publish_model:
    """The recommended model, why it was chosen, and the cohort's page."""
    input:
        graph.stored("recommend"),
    output:
        published("recommend"),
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


ruleorder: download > split > train > sweep > faults > describe > tables > recommend > report > study > publish_study > other_file
