-- Text is no longer decoded by a guess, so what was stored under one gets its `charset`.
INSERT INTO pending_upgrades VALUES ('charsets', 9);
