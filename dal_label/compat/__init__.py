"""The public modules of dal 0.3, such as dal_label.classifier, which forward to their new places."""
