from samgep.data._cohort import Cohort

__all__ = ["Cohort"]
