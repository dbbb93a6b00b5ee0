"""Each judge says what a tree defines and what its names refer to. None uses the product's parser."""
