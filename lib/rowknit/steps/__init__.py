"""The steps that shape rows, and exact conversion. DataFrame in, DataFrame out."""
