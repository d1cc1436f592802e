from hypothesis import HealthCheck, settings

# The same examples on every run, and no judgement of how long they take.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")
