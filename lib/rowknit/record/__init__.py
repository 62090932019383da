"""What the record is: order, decode, resolve. DataFrame in, DataFrame out."""
