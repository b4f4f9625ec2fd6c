"""The wordings of the 32 demonstrations: one for each way of using the tools, then variety."""

TEMPLATES = [
    "product.0", "equal_shares.0", "capital.0", "population_percent.0",
    "city_currency.1", "calling_code.0", "reverse.1", "country_gap.0",
    "percent.1", "remainder.1", "population.6", "mass_multiple.1",
    "city_capital.3", "time_zone.6", "count_letter.0", "private.2",
    "power.1", "change.0", "atomic_number.2", "population_sum.2",
    "symbol_number.0", "density.1", "range_sum.1", "future.0",
    "root.5", "equal_groups.2", "currency.8", "area_difference.0",
    "city_population.4", "length.3", "binary.2", "element_gap.4",
]  # fmt: skip
