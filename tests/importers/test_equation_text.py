"""An equation's text is read back as it was written."""

import numpy as np

from robustsurv.importers.equations.document import Document, read_document
from robustsurv.importers.equations.writing import document_text

WORDS = [
    "yes",
    "No",
    "010",
    "1e3",
    "1_0",
    "null",
    "~",
    "true",
    "a: b",
    "2020-01-02",
    "<<",
    "=",
    "größe",
    "年",
]
SIGNS = [*":,#?-*&!|>%@`'\"[]{}\\ \n\t\r\x85\u2028\ufeff", "a", "1", "long " * 30]


def test_any_names_and_levels_are_read_back():
    rng = np.random.default_rng(0)
    texts = [*WORDS, *SIGNS, *("".join(rng.choice(SIGNS, rng.integers(2, 6))) for _ in range(60))]
    for text in texts:
        document = Document(
            name=text,
            let={text: text},
            risk=text,
            tables={text: {text: 1e-7, "other": -2.0}},
            baseline_survival={text: {text: {5: 0.9}, "other": {5: 0.8}}},
            levels={text: [text, 1.0, 2.5, True]},
            ranges={text: (0, 1e20)},
            if_missing={text: text},
        )
        assert read_document(document_text(document))[1] == document


def test_the_text_is_tidy():
    document = Document(
        risk="0.03 * age\n+ 0.5 * (smoker == 'yes')",
        baseline_survival={1: 0.95, 2.5: 0.9},
        levels={"smoker": ["no", "yes"]},
        ranges={"age": (18, 90)},
    )
    assert document_text(document).splitlines() == [
        "risk: |-",
        "  0.03 * age",
        "  + 0.5 * (smoker == 'yes')",
        "baseline_survival: {1: 0.95, 2.5: 0.9}",
        "levels:",
        '  smoker: ["no", "yes"]',
        "ranges:",
        "  age: [18, 90]",
    ]
