"""Predictive models, as columns of a DataFrame: for flows and for precalculations."""
