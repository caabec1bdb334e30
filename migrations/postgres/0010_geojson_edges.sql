-- A GeoJSON edge of more than 180° no longer goes across the antimeridian, so stored places that have one are rewritten.
INSERT INTO pending_upgrades VALUES ('geojson_edges', 10);
