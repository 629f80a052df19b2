"""From utterances to feature vectors, with a Hugging Face encoder."""
