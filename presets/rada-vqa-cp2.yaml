# RADA under changed priors. Change model.name for the baselines that its paper compares.
extends: [vqa-cp2, rada-recipe]
