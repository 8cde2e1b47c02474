import pytest

# Failed assertions in the helpers then show their operands, as those in tests do.
pytest.register_assert_rewrite("support")
