"""Running transformers models on packed prompts and responses.

Shapes, here and in the rest of whyrl:

    T  tokens in a pack        N  response tokens       R  rows, or responses
    G  prompts                 K  responses a prompt    C  comparisons
    H  hidden size             V  vocabulary            D  size of an attention head
    Q  queries                 S  keys
"""
