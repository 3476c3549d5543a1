import pytest

from robustsurv.data.files.questions import DoubtError, merged


def every_answer(read, content, **options):
    """Reads a file that must raise one question. Gives each of its answers, with the cohort under it."""
    with pytest.raises(DoubtError) as raised:
        read(content, **options)
    (question,) = raised.value.questions
    return [(each, read(content, **merged([options, each]))) for each in question.choices.values()]
