"""The schema, one module per area. Migrations build it; a test checks that the two agree."""
