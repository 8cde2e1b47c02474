"""What the tests share: model builders, runners for kerf and LiteRT, and the oracle."""
