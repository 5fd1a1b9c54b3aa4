from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st

from sse_ray.actors import pieces

SHAPES = st.lists(st.integers(1, 7), max_size=3)


@given(st.lists(st.tuples(SHAPES, st.sampled_from([torch.float32, torch.bfloat16])), max_size=6), st.integers(1, 200))
def test_weights_pass_whole_through_pieces_of_any_size_from_a_buffer_that_is_reused(kinds, size):
    weights = {str(at): torch.randn(shape).to(dtype) for at, (shape, dtype) in enumerate(kinds)}

    def gathered():
        for name, tensor in weights.items():
            yield name, (lent := tensor.clone())
            lent.zero_()

    with patch.object(pieces, "PIECE_BYTES", size):
        sent = list(pieces.split_weights(gathered()))
    assert all(sum(len(part.content) for part in piece) <= size for piece in sent)
    torch.testing.assert_close(dict(pieces.join_weights(sent)), weights, atol=0, rtol=0)
