# Raise a set's version whenever its prompts change: reports print it beside the set's hash.
cy/chat: 2
cy/single: 2
en/chat: 2
en/single: 2
hy/chat: 2
hy/single: 2
ne/chat: 2
ne/single: 2
