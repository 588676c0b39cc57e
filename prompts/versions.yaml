# Raise a set's version whenever its prompts change: reports print it beside the set's hash.
cy/chat: 1
cy/single: 2
en/chat: 1
en/single: 2
hy/chat: 1
hy/single: 2
ne/chat: 1
ne/single: 2
