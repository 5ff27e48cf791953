"""How config keys are declared, and the JSON Schema and reference page made from them."""
