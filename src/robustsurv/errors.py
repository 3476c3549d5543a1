"""The errors that users see. Each message names the place, the cause and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches


class RobustSurvError(Exception):
    """Base of every error that is reported as a message rather than as a traceback."""

    def for_command_line(self) -> str:
        return str(self)


class InputError(RobustSurvError, ValueError):
    """Data or parameters that cannot be used as given."""


class FunctionError(InputError):
    """A function that the user gave as a model raised an error of its own."""


class UndefinedError(RobustSurvError, ValueError):
    """A quantity that has no value on these data, such as concordance without comparable pairs."""


class UnsupportedError(RobustSurvError, TypeError):
    """A pairing that cannot work, such as a gradient attack on a forest."""


class NoBoundsError(UnsupportedError):
    """A part of a model that bounds cannot pass. An importer then falls back to search, and says why."""


class DivergedError(RobustSurvError, ArithmeticError):
    """Training reached a loss that is not finite."""


class CertificateError(RobustSurvError):
    """Real inputs scored worse than a certificate allows: a fault in robustsurv or in a model's bounds."""


class PopulationWarning(UserWarning):
    """Likely values rest on an assumption, since the patients' distribution is unknown or does not fit."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Message for a name that is not among `valid`, with the nearest one that is."""
    names = {str(choice).lower(): str(choice) for choice in valid}
    message = f'unknown {kind} "{name}".'
    for nearest in get_close_matches(str(name).lower(), names, n=1, cutoff=0):
        message += f' Did you mean "{names[nearest]}"?'
    if 1 < len(names) <= 30:
        message += f" Valid: {', '.join(names.values())}."
    return message
