"""Every answer that a question prints is accepted, and the next run asks nothing new."""

import re
import shlex
from argparse import ArgumentParser
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

from robustsurv import from_equation, read_cohort, read_patients
from robustsurv.assessment.screening import screen_rows
from robustsurv.commands.options.files import file_options
from robustsurv.data.files.model_cohort import read_model_cohort
from robustsurv.data.files.options import CohortOptions, ReadingOptions
from robustsurv.data.files.questions import DoubtError, as_flags, merged
from robustsurv.errors import InputError
from robustsurv.models import Cox

ROWS = 60
SCREENING = ("drop_refused", "extrapolate")
OUTCOME = ("months", "died")
NAMES = ["lab", "offset", "Blood Group", "it's; $(x)", "-delta", "a=b", "größe (cm)", "50%", "no.", "@home"]
GAPS = ["", "", "NA", "-", "--", ".", "null", "[Not Available]", "?", "n/a", "\N{EN DASH}"]
WORDS = [
    "<0.1",
    ">100",
    "<=5",
    "85+",
    "< -2",
    "none",
    "ND",
    "refused",
    "-x",
    "1-2",
    "a=b",
    "3 g",
    "yes",
    "1,5",
]
CODES = ["999", "-99", "-1", "9999", "99", "99.9", "-9", "777"]
FEW = [
    *(
        ["0"],
        ["1"],
        ["5"],
        ["x"],
        ["no"],
        ["yes"],
        ["-1"],
        ["0.0"],
        ["FALSE"],
        ["+"],
        ["male"],
        ["x", "X", "1"],
    ),
    *(
        ["0", "1"],
        ["1", "2"],
        ["1", "2", "3"],
        ["0", "1", "9"],
        ["1", "2", "3", "98", "99"],
        ["1+", "2+", "3+"],
    ),
    *(
        ["EU", "APAC"],
        ["weak", "strong"],
        ["AA", "Aa", "aa"],
        ["A", "a"],
        ["1", "2", "3a", "3b"],
        ["no", "yes"],
    ),
]
EVENTS = [
    *(["1", "2"], ["alive", "dead"], ["A", "B"], ["", "x"], ["", "1"], ["0", ""], ["-", "yes"], ["-1", "1"]),
    *(["0", "1", "2"], ["1", "2", "3"], ["0", "1", "9"], ["0", "1", "-9"], ["alive", "dead", "transplant"]),
    *(
        ["0:LIVING", "1:DECEASED"],
        ["no", "yes", "lost"],
        ["0", "2"],
        ["1", "2", "99"],
        ["", "dead", "relapse"],
    ),
]


def pick(draw, among):
    return among[draw.integers(len(among))]


def sprinkled(draw, cells, among):
    """The cells, of which a few or many have become one of `among`."""
    chosen = draw.random(len(cells)) < pick(draw, [0.03, 0.1, 0.3, 0.6])
    return np.where(chosen, pick(draw, among), np.asarray(cells, dtype=str))


def measurements(draw, rows):
    whole = draw.integers(20, 140, rows)
    written = [
        lambda n: f"{n}",
        lambda n: f"{n}",
        lambda n: f"{n / 10}",
        lambda n: f"{n / 10}".replace(".", ","),
        lambda n: f"{n * 17:,}",
        lambda n: f"{n * 17:,}".replace(",", "."),
        lambda n: f"{n}%",
    ]
    return list(map(pick(draw, written), whole))


def labels(draw, rows):
    who = draw.integers(rows // 2, size=rows) if draw.random() < 0.7 else draw.permutation(rows)
    return [pick(np.random.default_rng(rows), ["P{}", "{}/80", "71{:02}317"]).format(n * 7) for n in who]


def leak(draw, time, event):
    return pick(draw, [2 * time, np.where(event, "heart", ""), event * 1, np.where(event, time, np.nan)])


def awkward_column(draw, time, event):
    rows = len(time)
    makers = [
        lambda: measurements(draw, rows),
        lambda: draw.choice(pick(draw, FEW), rows),
        lambda: labels(draw, rows),
        lambda: leak(draw, time, event),
    ]
    cells = np.asarray(makers[draw.choice(4, p=[0.35, 0.45, 0.1, 0.1])](), dtype=str)
    for among, chance in ((WORDS, 0.25), (CODES, 0.25), (GAPS, 0.6), (GAPS, 0.15)):
        cells = sprinkled(draw, cells, among) if draw.random() < chance else cells
    return cells


def plain_table(draw):
    time, event = draw.exponential(20, ROWS).round(1) + 0.1, draw.random(ROWS) < 0.6
    return pd.DataFrame({"months": time, "died": event * 1, "age": draw.integers(40, 90, ROWS)})


def made_awkward(draw, table):
    """The table as text, with awkward columns, outcomes and rows. It has `months` and `died`."""
    time, event = table["months"].to_numpy(), table["died"].to_numpy(bool)
    table = table.astype(str).mask(table.isna(), "")
    for name in draw.choice(NAMES, draw.integers(1, 3), replace=False):
        table[name] = awkward_column(draw, time, event)
    if draw.random() < 0.3:
        censored, *ended = pick(draw, EVENTS)
        table["died"] = np.where(event, draw.choice(ended, len(table)), censored)
    for name, among in (("months", [*GAPS, *CODES, *WORDS]), ("died", GAPS)):
        if draw.random() < 0.12:
            table.loc[draw.choice(table.index, 3), name] = pick(draw, among)
    if draw.random() < 0.08:
        table = pd.concat([table, table[: pick(draw, [10, len(table)])]], ignore_index=True)
    if draw.random() < 0.08:
        table.loc[len(table)] = pick(draw, [list(table), ["Total", *[""] * (table.shape[1] - 1)]])
    return table


@cache
def parser(command):
    whole = ArgumentParser()
    import_module(f"robustsurv.commands.{command}").add_parser(whole.add_subparsers())
    return whole


@dataclass
class Run:
    """A command's reading of a file, under the options that were `given` before any question."""

    command: str
    path: Path
    given: dict[str, Any]
    model: Any = None

    def parsed(self, flags):
        """The options that the command gets with `flags` pasted at its end."""
        first = {"assess": ["FILE"], "predict": ["MODEL", "FILE"], "validate": ["MODEL", "FILE", "--at", "1"]}
        words = [self.command, *first[self.command], *shlex.split(f"{as_flags(self.given)} {flags}")]
        known = [*(ReadingOptions if self.command == "predict" else CohortOptions).model_fields]
        known += SCREENING * (self.command == "validate")
        return file_options(parser(self.command).parse_args(words), known)

    def doubts(self, options):
        try:
            if self.command == "assess":
                read_cohort(self.path, **options)
            elif self.command == "predict":
                read_patients(self.path, self.model, **options)
            else:
                reading = {key: given for key, given in options.items() if key not in SCREENING}
                cohort = read_model_cohort(self.path, self.model, CohortOptions(**reading))
                screen_rows(self.path, self.model, cohort, **{key: key in options for key in SCREENING})
        except DoubtError as error:
            return error
        return DoubtError(self.path, [])


def subject(question):
    """What a question is about, apart from the cells, rows and counts that it quotes."""
    first_sentence = re.sub(r'"[^"]*"', "", question.seen).split(". ")[0]
    return question.column, re.sub(r"\b(rows?|and|more)\b|[\W\d]", "", first_sentence)


def printed_answers(error):
    """The flags of each printed line, with the same as keywords, and the questions that they answer."""
    lines = error.for_command_line().splitlines()
    flags = [line.partition(":  ")[2] for line in lines if line.startswith("  If ")]
    choices = [(answer, [each]) for each in error.questions for answer in each.choices.values()]
    for printed, (answer, answered) in zip(flags, choices, strict=True):
        yield printed, answer, answered
    if lines[-2:-1] and lines[-2].startswith("If the first choice"):
        yield lines[-1], error.likeliest, [each for each in error.questions if each.likeliest]


def is_screening(question):
    return {"drop_refused": True} in question.choices.values()


def could_not_be_foreseen(question, answer, answered):
    """Columns are judged with the likeliest rows and outcomes. Other ones may show something else."""
    if is_screening(question) and not is_screening(answered[0]):
        return True  # the model sees the rows only once they can be read
    if "keep_rows" in answer:
        return subject(question) != subject(answered[0])
    if len(answered) == 1 and answer != answered[0].likeliest and answered[0].column in (None, *OUTCOME):
        return question.column not in (None, *OUTCOME)
    return False


def faults(run, error):
    """A sentence on each printed answer that is refused, does not settle its question, or raises another."""
    for flags, answer, answered in printed_answers(error):
        if flags.endswith((" LEVEL", " NUMBER")):  # for the user to fill in
            known = "eu" if flags.endswith("LEVEL") else "50"
            flags = re.sub(r" (LEVEL|NUMBER)\b", f" {known}", flags)
            answer = {"recode": {name: dict.fromkeys(own, known) for name, own in answer["recode"].items()}}
        still_open = {subject(each) for each in error.questions if each not in answered}
        pasted, keywords = run.parsed(flags), merged([run.given, answer])
        for options in [pasted] if pasted == keywords else [pasted, keywords]:
            try:
                new = [each for each in run.doubts(options).questions if subject(each) not in still_open]
                new = [each.seen for each in new if not could_not_be_foreseen(each, answer, answered)]
            except InputError as refusal:
                new = [f"REFUSED {refusal}"]
            if new:
                yield f"{[each.seen for each in answered]}\n    {flags}\n    {new}"


@cache
def models():
    rows = plain_table(np.random.default_rng(0)).assign(dose=np.arange(ROWS) + 20, group=["eu", "apac"] * 30)
    fitted = Cox().fit(
        rows[["age", "dose", "group"]], pd.DataFrame({"time": rows["months"], "event": rows["died"]})
    )
    return [fitted, from_equation({"risk": "0.02 * age + 0.01 * dose", "baseline_survival": {1: 0.9}})]


def awkward_run(command, seed, path, table=None):
    draw = np.random.default_rng(seed)
    table = plain_table(draw) if table is None else table
    model = None
    if command != "assess":
        time, event = draw.random(len(table)), draw.random(len(table)) < 0.5
        table["dose"] = awkward_column(draw, time, event)
        table["group"] = sprinkled(draw, draw.choice(["EU", "APAC"], len(table)), GAPS)
        model = pick(draw, models())
    made_awkward(draw, table).to_csv(path, index=False, sep=pick(draw, ",,;\t"))
    given = {} if command == "predict" else {"time": "months", "event": "died"}
    if draw.random() < 0.25:
        given["missing"] = [pick(draw, ["[Not Available]", "NA", "-", "99", "999", "refused"])]
    return Run(command, path, given, model)


@pytest.mark.parametrize(("command", "files"), [("assess", 30), ("predict", 40), ("validate", 15)])
def test_every_printed_answer_settles_its_question_and_raises_no_other(command, files, tmp_path):
    found, answers = [], 0
    for seed in range(files):
        run = awkward_run(command, seed, tmp_path / "awkward.csv")
        error = run.doubts(run.given)
        found += [f"seed {seed}: {fault}" for fault in faults(run, error)]
        answers += len(list(printed_answers(error)))
    assert not found, "\n".join(found)
    assert answers >= files


def test_validate_leaves_out_the_rows_whose_code_an_equation_cannot_do_without(write):
    table = plain_table(np.random.default_rng(0)).assign(dose=[999, *range(ROWS - 1)])
    run = Run("validate", write(table), {"time": "months", "event": "died"}, models()[1])
    (question,) = run.doubts(run.given).questions
    assert question.likeliest == {"missing": ["dose=999"], "drop_refused": True}
    for answer in question.choices.values():
        assert not run.doubts(run.given | answer).questions
