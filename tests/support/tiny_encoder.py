"""A one-layer BERT for tests, which averages random vectors of letter pairs."""

from itertools import product
from string import ascii_lowercase

lazy import torch
lazy from transformers import BertConfig, BertModel, BertTokenizer


def save_tiny_encoder(directory, seed=0):
    pieces = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    vocabulary += [f"##{piece}" for piece in pieces]
    torch.manual_seed(seed)
    model = BertModel(
        BertConfig(
            vocab_size=len(vocabulary),
            hidden_size=128,
            num_hidden_layers=1,
            num_attention_heads=2,
            intermediate_size=16,
        )
    )
    with torch.no_grad():
        model.embeddings.position_embeddings.weight.zero_()
        model.embeddings.token_type_embeddings.weight.zero_()
        model.embeddings.word_embeddings.weight[:5].zero_()
    model.save_pretrained(directory)
    token_ids = {piece: index for index, piece in enumerate(vocabulary)}
    BertTokenizer(vocab=token_ids).save_pretrained(directory)
    return directory
