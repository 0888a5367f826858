"""Same bits, on shapes that nobody listed."""

from hypothesis import given, settings, strategies

from random_shapes import problems
from support import REFERENCE, all_outputs, assert_same_bits


@settings(max_examples=15)
@given(strategies.data())
def test_target_equals_the_reference_for_any_shape(fast_target, data):
    problem = data.draw(problems(widest=150, largest_batch=40, most_runs=3, embeddings=fast_target.embeddings))
    dtype = data.draw(strategies.sampled_from(fast_target.dtypes))
    assert_same_bits(all_outputs(problem, fast_target, dtype), all_outputs(problem, REFERENCE, dtype))
