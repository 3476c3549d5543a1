import robustsurv.importers.networks.model as _networks

from .additive.estimator import AdditiveCox as AdditiveCox
from .additive.split_cox import SplitCox as SplitCox
from .boosting import BoostedTrees as BoostedTrees
from .building import build as build
from .cause_specific import CauseSpecific as CauseSpecific
from .clipped_cox import ClippedCox as ClippedCox
from .cox import Cox as Cox
from .dcm import DeepCoxMixtures as DeepCoxMixtures
from .deep_cox import DeepCox as DeepCox
from .deephit import DeepHit as DeepHit
from .dsm import DeepSurvivalMachines as DeepSurvivalMachines
from .exponential import ExponentialNet as ExponentialNet
from .forest import RandomSurvivalForest as RandomSurvivalForest
from .kaplan_meier import KaplanMeier as KaplanMeier
from .logistic_hazard import LogisticHazard as LogisticHazard
from .recurrent import RecurrentCox as RecurrentCox
from .recurrent import RecurrentSurvivalMachines as RecurrentSurvivalMachines
from .weibull import WeibullNet as WeibullNet

TorchModel = _networks.TorchModel
