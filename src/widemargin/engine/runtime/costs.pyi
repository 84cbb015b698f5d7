WAKE_COST: int
POOL_START_COST: int
ROUND_BASE_COST: float
FULL_EFFORT: float
FIRST_FLOAT32_EFFORT: float
POLISH_COST: float
SMALL_PROBLEM_COST: float
STORED_VALUE_COST: float
CALLED_VALUE_COST: float
WORTH_TRANSPOSING_COST: int
WORTH_CACHING_COST: int
WORTH_STORING_SMALL_COST: int
WORTH_STORING_SEARCH_COST: int
LISTING_GAIN: float
FRESH_BYTE_COST: float
STORED_RUN_COST: float
WORTH_FORECASTING_COST: float
FORECAST_SPACING_COST: float
WORTH_STORING_LARGE_COST: int
BATCH_SET_UP_COST: int
FEATURE_LOOKUP_COST: int
POSTING_COST: int

def target_scale(precise: bool) -> float: ...
def panel_queries(precise: bool) -> int: ...
def batch_query_cost(
    length: float, values_cost: float, n_terms: float, n_sums: float, scale: float
) -> float: ...
def exact_query_cost(products_cost: float, n_vectors: float, n_terms: float) -> float: ...
def screened_query_cost(products_cost: float, n_vectors: float) -> float: ...
def screening_pays(products_cost: float, n_vectors: float) -> bool: ...
def dense_products_cost(n_rows: float, n_features: float, precise: bool) -> float: ...
def line_cost(n_rows: float, precise: bool) -> float: ...
