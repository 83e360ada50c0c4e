from django.db import migrations

from core.search.schema import create_word_table


class Migration(migrations.Migration):
    dependencies = [("files", "0002_lists")]

    operations = [create_word_table("files_filewords")]
