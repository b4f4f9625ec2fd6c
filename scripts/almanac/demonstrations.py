"""The 32 demonstrations: one for each way of using the tools, then variety.

Each is a wording, its subjects and its other values. They are written out, and not drawn, so that
a change to the training tasks leaves the warm start as it was.
"""

DEMONSTRATIONS: list[tuple[str, list[str], dict[str, object]]] = [
    ("product.0", [], {"a": 923, "b": 60}),
    ("equal_shares.0", [], {"a": 460, "b": 46}),
    ("capital.0", ["Spain"], {}),
    ("population_percent.0", ["Belgium"], {"p": 40}),
    ("city_currency.1", ["Katowice"], {}),
    ("calling_code.0", ["Ethiopia"], {}),
    ("reverse.1", ["envelope"], {}),
    ("country_gap.0", ["Mexico"], {"attribute": "literacy rate"}),
    ("percent.1", [], {"a": 3590, "p": 7}),
    ("remainder.1", [], {"a": 1100, "b": 166}),
    ("population.6", ["Puebla"], {}),
    ("mass_multiple.1", ["technetium"], {"a": 16}),
    ("city_capital.3", ["Osaka"], {}),
    ("time_zone.6", ["Oran"], {}),
    ("count_letter.0", ["parallel"], {}),
    ("private.2", ["flight number"], {"whose": "my boss's"}),
    ("power.1", [], {"a": 14, "b": 4}),
    ("change.0", [], {"a": 6, "b": 19, "c": 300}),
    ("atomic_number.2", ["palladium"], {}),
    ("population_sum.2", ["Saudi Arabia", "Romania"], {}),
    ("symbol_number.0", ["krypton"], {}),
    ("density.1", ["lanthanum"], {}),
    ("range_sum.1", [], {"a": 17, "b": 355}),
    ("future.0", ["top film"], {"year": 2079}),
    ("root.5", [], {"a": 529}),
    ("equal_groups.2", [], {"a": 74, "b": 45}),
    ("currency.8", ["Gabon"], {}),
    ("area_difference.0", ["Belarus", "Malta"], {}),
    ("city_population.4", ["Palermo"], {}),
    ("length.3", ["waterfall"], {}),
    ("binary.2", [], {"a": 112}),
    ("element_gap.4", ["zirconium"], {"attribute": "year of discovery"}),
]
