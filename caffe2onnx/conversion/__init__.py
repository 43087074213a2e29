"""From a Net to a model: tracing, what is added before and after the net, folding, and lowering."""
