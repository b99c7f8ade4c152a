# The recipe of "Visual Question Answering Model Based on Cross Memory Attention" on VQA v2.
#
# It follows MCAN in listing the words of all three splits, and in counting validation answers
# towards the 3,129. So its vocabularies, though never its weights, have seen held-out data.
vocab:
  splits: [train, val, test]
  tokeniser: mcan
answers:
  splits: [train, val]
