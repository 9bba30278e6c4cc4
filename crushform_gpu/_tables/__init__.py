"""The tables that worlds and run files both give: their columns, their words, and their form as DataFrames."""
