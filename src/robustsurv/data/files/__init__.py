"""A user's own table, from a file or a dataframe.

A `Source` gives the cells, and one `Reader` turns them into values and gathers the questions. `cohort` reads
rows to fit on, `model_cohort` rows to judge a model by, and `new_patients` rows to predict for.
"""

FORMATS = "CSV or TSV (also gzipped), Parquet, xlsx, or a data file of Stata, SPSS, SAS or R"
