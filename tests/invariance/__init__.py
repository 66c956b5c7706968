"""The invariance suite: the same data gives the same model, however it is presented.

`tables` draws the data, `models` the call to `fit`, and `changes` another presentation of both.
`outcomes` compares the results, and `known` lists the differences that are not mended yet.
"""
