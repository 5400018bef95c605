"""The guests that the bridge serves, and the links that lead to them."""
