"""Structure learning against BOSS, GES, DAGMA and DirectLiNGAM."""
