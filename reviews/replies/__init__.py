"""Reading and answering what people write on a pull request, and a lead's questions to the model."""
